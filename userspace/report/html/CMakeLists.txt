shim_layer(html shim_text z)

# page/ becomes one string literal. The scripts share a scope, and main.js starts them.
set(page_scripts format recording lane_model lane_painter viewport ruler tooltip search timeline
                 sections main)
list(TRANSFORM page_scripts REPLACE ".+" "page/\\0.js")
set(PAGE_SCRIPT "")
foreach(script IN LISTS page_scripts)
  file(READ ${script} text)
  string(APPEND PAGE_SCRIPT "${text}\n")
endforeach()
file(READ page/page.css PAGE_STYLE)
file(READ page/page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             page/page.html page/page.css ${page_scripts})
file(CONFIGURE OUTPUT page.inc CONTENT "R\"page(${page})page\"\n" @ONLY)
target_include_directories(shim_html PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
