shim_layer(host shim_base shim_model Threads::Threads)

include(syscall_tables.cmake)
target_include_directories(shim_host PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
