#include <minizip/zip.h>

#include <exception>

#include "formats/atomic_file.h"
#include "formats/tensors/convert.h"
#include "formats/tensors/npy.h"

namespace tenon::formats {
namespace {

// Lets minizip write to an AtomicFile. An exception must not pass through C, so it waits here.
class ZipWriter {
 public:
  explicit ZipWriter(AtomicFile& file) : file_(file) {
    zlib_filefunc64_def callbacks = {
        .zopen64_file = [](void* self, const void*, int) { return self; },
        .zwrite_file = [](void* self, void*, const void* bytes, uLong size) -> uLong {
          const std::string_view piece(static_cast<const char*>(bytes), size);
          return attempt(self, [&](AtomicFile& file) { file.write(piece); }) ? size : 0;
        },
        .ztell64_file = [](void* self, void*) -> ZPOS64_T {
          return static_cast<ZipWriter*>(self)->file_.position();
        },
        // When it makes a new archive, minizip only seeks from the start.
        .zseek64_file = [](void* self, void*, ZPOS64_T position, int) -> long {
          return attempt(self, [&](AtomicFile& file) { file.seek(position); }) ? 0 : -1;
        },
        .zclose_file = [](void*, void*) { return 0; },
        .zerror_file = [](void*, void*) { return 0; },
        .opaque = this,
    };
    archive_ = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &callbacks);
    check(archive_ ? ZIP_OK : ZIP_INTERNALERROR);
  }

  ZipWriter(const ZipWriter&) = delete;
  ~ZipWriter() {
    if (archive_) zipClose(archive_, nullptr);
  }

  // Stored, not compressed, and with a fixed date, so the same tensors give the same file.
  void add(const std::string& name, std::string_view header, std::string_view data) {
    if (name.size() > UINT16_MAX || name.find('\0') != std::string::npos) {
      refuse("a zip archive cannot hold its name");
    }
    constexpr uLong kNameIsUtf8 = 1 << 11;
    const zip_fileinfo attributes = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
    const bool zip64 = header.size() + data.size() >= UINT32_MAX;
    check(zipOpenNewFileInZip4_64(archive_, name.c_str(), &attributes, nullptr, 0, nullptr, 0,
                                  nullptr, /*method=*/0, /*level=*/0, /*raw=*/0, 0, 0, 0, nullptr,
                                  0, 0, kNameIsUtf8, zip64));
    write(header);
    write(data);
    check(zipCloseFileInZip(archive_));
  }

  void finish() { check(zipClose(std::exchange(archive_, nullptr), nullptr)); }

 private:
  template <typename Action>
  static bool attempt(void* opaque, Action action) {
    ZipWriter& self = *static_cast<ZipWriter*>(opaque);
    try {
      if (!self.failure_) action(self.file_);
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return !self.failure_;
  }

  void check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status != ZIP_OK) refuse("minizip failed with status {}", status);
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, 1 << 30);
      check(zipWriteInFileInZip(archive_, piece.data(), piece.size()));
      bytes.remove_prefix(piece.size());
    }
  }

  AtomicFile& file_;
  std::exception_ptr failure_;
  zipFile archive_ = nullptr;
};

}  // namespace

void write_npz(const std::string& path, std::span<const NamedTensor> tensors) {
  with_place("cannot write \"" + path + "\"", [&] {
    check_names_are_distinct(tensors);
    AtomicFile file(path);
    ZipWriter archive(file);
    for (const NamedTensor& named : tensors) {
      with_place(tensor_called(named.name), [&] {
        const ffi::Tensor array = numpy_has(named.tensor.dtype())
                                      ? dense(named.tensor)
                                      : cast(named.tensor, ffi::float32, "it");
        archive.add(named.name + ".npy", npy_header(array), bytes_of(array));
      });
    }
    archive.finish();
    file.commit();
  });
}

}  // namespace tenon::formats
