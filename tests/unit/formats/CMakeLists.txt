shim_unit_test(formats shim_formats)
target_compile_definitions(formats_test PRIVATE SHIM_DOCS="${PROJECT_SOURCE_DIR}/docs")
shim_add_folders(.)
