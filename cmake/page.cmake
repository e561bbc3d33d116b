# Puts the page's styles and scripts into its HTML, which report/export/html.c embeds.
set(page_folder ${PROJECT_SOURCE_DIR}/report/page)
set(page_file ${PROJECT_BINARY_DIR}/generated/page.html)
set(SCRIPTS "")
foreach(name model/format model/patterns model/tree model/profile model/shaping model/figures model/boxes model/state model/scene
             views/dom views/rows views/controls views/axis views/lanes views/threads views/flame views/table views/source views/waits main)
  file(READ ${page_folder}/${name}.js script)
  string(APPEND SCRIPTS "${script}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_folder}/${name}.js)
endforeach()
file(READ ${page_folder}/page.css STYLES)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_folder}/page.css)
# The page's policy allows this script and no other.
string(SHA256 digest "${SCRIPTS}")
string(SUBSTRING ${digest} 0 32 NONCE)
set(PROFILE "@PROFILE@")
configure_file(${page_folder}/page.html ${page_file} @ONLY)
set_source_files_properties(report/export/html.c PROPERTIES OBJECT_DEPENDS ${page_file}
                            COMPILE_DEFINITIONS SONDE_PAGE_FILE="${page_file}")
