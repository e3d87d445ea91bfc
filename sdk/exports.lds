{
  global:
    tenon_export_*;
    extern "C++" {
      tenon::*;
      typeinfo?for?tenon::*;
    };
  local: *;
};
