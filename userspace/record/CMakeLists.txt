shim_add_folders(.)

# The headers that user space shares with the kernel. They are C in the kernel's style, linted as such.
add_library(shim_abi INTERFACE)
target_include_directories(shim_abi SYSTEM INTERFACE ${PROJECT_SOURCE_DIR}/kmod)
