shim_tool(shimreport shim_html shim_perfetto)
