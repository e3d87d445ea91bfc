#include "ffi/src/c_layout.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "tenon/ffi/containers.h"
#include "tenon/ffi/detail/c_storage.h"

namespace tenon::ffi::detail {
namespace {

bool is_extended(const Type& type) { return type.tag == TENON_FLOAT && type.dtype.bits > 64; }

ffi_type* scalar_type(const Type& type) {
  ffi_type* const signed_types[] = {&ffi_type_sint8, &ffi_type_sint16, &ffi_type_sint32,
                                    &ffi_type_sint64};
  ffi_type* const unsigned_types[] = {&ffi_type_uint8, &ffi_type_uint16, &ffi_type_uint32,
                                      &ffi_type_uint64};
  switch (type.tag) {
    case TENON_NONE:
      return &ffi_type_void;
    case TENON_BOOL:
      return &ffi_type_uint8;
    case TENON_INT:
      return signed_types[std::countr_zero(size_of(type.dtype))];
    case TENON_UINT:
      return unsigned_types[std::countr_zero(size_of(type.dtype))];
    case TENON_FLOAT:
      if (is_extended(type)) return &ffi_type_longdouble;
      return type.dtype.bits == 32 ? &ffi_type_float : &ffi_type_double;
    default:
      return &ffi_type_pointer;
  }
}

Array items_of(ValueView value, size_t count, const std::string& subject) {
  if (value.is<Array>() && value.as<Array>().size() == count) return value.as<Array>();
  throw Error("TypeError", subject + " must be an array of " + std::to_string(count) + " values");
}

Array fields_in_order(ValueView value, const Record& record, const std::string& subject) {
  if (!value.is<Map>()) return items_of(value, record.fields.size(), subject);
  const auto named = value.as<std::map<std::string, Value>>();
  std::vector<Value> values;
  for (const Record::Field& field : record.fields) {
    if (!named.contains(field.name)) throw Error("KeyError", subject + " lacks " + field.name);
    values.push_back(named.at(field.name));
  }
  if (named.size() > values.size())
    throw Error("KeyError", subject + " has a field that the struct lacks");
  return Array(ValueSpan(values));
}

}  // namespace

Type declared_type(const Passed& passed) {
  return is_extended(passed.type) ? type_of<double> : passed.type;
}

CLayout::CLayout(Passed passed) : passed_(std::move(passed)), type_(scalar_type(passed_.type)) {
  if (!passed_.record) return;
  std::vector<size_t> first_members;
  for (const Record::Field& field : passed_.record->fields) {
    first_members.push_back(members_.size());
    members_.insert(members_.end(), std::max<size_t>(field.length, 1),
                    fields_.emplace_back(field.passed).type());
  }
  std::vector<size_t> all(members_.size());
  members_.push_back(nullptr);
  record_.type = FFI_TYPE_STRUCT;
  record_.elements = members_.data();
  type_ = &record_;
  if (ffi_get_struct_offsets(FFI_DEFAULT_ABI, type_, all.data()) != FFI_OK)
    throw Error("ValueError", "libffi cannot lay out a struct");
  for (const size_t member : first_members) offsets_.push_back(all[member]);
}

void CLayout::write(ValueView value, void* to, const std::string& subject,
                    std::vector<Value>& kept) const {
  if (passed_.record) return write_record(value, static_cast<char*>(to), subject, kept);
  const Type type = declared_type(passed_);
  if (!type.accepts(value.raw())) type.refuse(value.raw(), subject);
  if (type.tag == TENON_STRING) {
    // A copy ends in a zero, which a view need not.
    const char* const text = value.is_none() ? nullptr : kept.emplace_back(value).as<const char*>();
    std::memcpy(to, &text, sizeof text);
  } else if (is_extended(passed_.type)) {
    const long double extended = value.as<double>();
    std::memcpy(to, &extended, sizeof extended);
  } else {
    store(type, value.raw(), to);
  }
}

void CLayout::write_record(ValueView value, char* to, const std::string& subject,
                           std::vector<Value>& kept) const {
  const Array values = fields_in_order(value, *passed_.record, subject);
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Record::Field& field = passed_.record->fields[i];
    const std::string part = field.name + " of " + subject;
    if (field.length == 0) {
      fields_[i].write(values[i], to + offsets_[i], part, kept);
      continue;
    }
    char* next = to + offsets_[i];
    for (const ValueView item : items_of(values[i], field.length, part)) {
      fields_[i].write(item, next, part, kept);
      next += fields_[i].type()->size;
    }
  }
}

Value CLayout::read(const void* from) const {
  if (passed_.record) return read_record(static_cast<const char*>(from));
  if (!is_extended(passed_.type)) return load(passed_.type, from);
  long double extended = 0;
  std::memcpy(&extended, from, sizeof extended);
  const auto rounded = static_cast<double>(extended);
  if (std::isinf(rounded) && !std::isinf(extended))
    throw Error("OverflowError", "a long double does not fit float64");
  return rounded;
}

Value CLayout::read_record(const char* from) const {
  std::vector<Map::Entry> entries;
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Record::Field& field = passed_.record->fields[i];
    std::vector<Value> items(std::max<size_t>(field.length, 1));
    for (size_t k = 0; k < items.size(); ++k)
      items[k] = fields_[i].read(from + offsets_[i] + k * fields_[i].type()->size);
    entries.emplace_back(field.name, field.length == 0 ? items[0] : Value(items));
  }
  return Map(entries);
}

CInterface::CInterface(const Declaration& declaration) : result(declaration.result) {
  for (const Passed& parameter : declaration.parameters)
    types_.push_back(parameters.emplace_back(parameter).type());
  if (ffi_prep_cif(&cif_, FFI_DEFAULT_ABI, types_.size(), result.type(), types_.data()) != FFI_OK)
    throw Error("ValueError", "libffi cannot call " + declaration.name + "()");
}

}  // namespace tenon::ffi::detail
