# Targets that stand for groups of others. Included last, once every folder has been added.

shim_targets_below(programs ${PROJECT_SOURCE_DIR} EXECUTABLE SHARED_LIBRARY MODULE_LIBRARY)

# shim_group(NAME REGEX): builds the programs and shared libraries whose folder matches.
function(shim_group name regex)
  add_custom_target(${name})
  foreach(target IN LISTS programs)
    get_target_property(folder ${target} SOURCE_DIR)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    if(folder MATCHES "${regex}")
      add_dependencies(${name} ${target})
    endif()
  endforeach()
endfunction()

shim_group(products "^userspace")
shim_group(guest_programs "^(userspace|tests/(workloads|vm))")
shim_group(check_programs "^(userspace|tests/(workloads|unit))")
