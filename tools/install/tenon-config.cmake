# find_package(tenon) defines tenon::sdk, and tenon::abstract, tenon::effects, tenon::ffi and
# tenon::plugins. Each of those four is also a package with a version of its own, such as tenon_ffi.

include(CMakeFindDependencyMacro)
get_filename_component(_tenon_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
foreach(_tenon_library abstract effects ffi plugins)
  find_dependency(tenon_${_tenon_library} CONFIG HINTS "${_tenon_prefix}")
endforeach()

if(NOT TARGET tenon::sdk)
  add_library(tenon::sdk SHARED IMPORTED)
  set_target_properties(tenon::sdk PROPERTIES
    IMPORTED_LOCATION "${_tenon_prefix}/lib/libtenon.so.1"
    IMPORTED_SONAME libtenon.so.1
    INTERFACE_LINK_LIBRARIES tenon::ffi)
endif()

foreach(_tenon_library IN LISTS ${CMAKE_FIND_PACKAGE_NAME}_FIND_COMPONENTS)
  if(NOT TARGET tenon::${_tenon_library} AND
     ${CMAKE_FIND_PACKAGE_NAME}_FIND_REQUIRED_${_tenon_library})
    set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
    set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "Tenon has no component ${_tenon_library}")
  endif()
endforeach()
