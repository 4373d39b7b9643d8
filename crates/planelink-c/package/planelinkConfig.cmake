# Defines planelink::planelink, the shared library, and planelink::static.

if(TARGET planelink::planelink)
  return()
endif()

get_filename_component(_planelink_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(planelink::planelink SHARED IMPORTED)
add_library(planelink::static STATIC IMPORTED)
set_target_properties(planelink::planelink planelink::static PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_planelink_prefix}/include")
set_target_properties(planelink::static PROPERTIES
  IMPORTED_LOCATION "${_planelink_prefix}/lib/libplanelink.a"
  INTERFACE_LINK_LIBRARIES "@SYSTEM_LIST@")
if(WIN32)
  set_target_properties(planelink::planelink PROPERTIES
    IMPORTED_LOCATION "${_planelink_prefix}/bin/planelink.dll"
    IMPORTED_IMPLIB "${_planelink_prefix}/lib/libplanelink.dll.a")
else()
  set_target_properties(planelink::planelink PROPERTIES
    IMPORTED_LOCATION "${_planelink_prefix}/lib/libplanelink.so.1"
    IMPORTED_SONAME libplanelink.so.1)
endif()

unset(_planelink_prefix)
