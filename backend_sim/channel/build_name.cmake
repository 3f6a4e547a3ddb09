# Writes build_name.cc, in which channel::BuildName gives VERSION and a hash of the files in SOURCES.
set(hashes "")
foreach(source ${SOURCES})
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 12 hash)
file(WRITE build_name.cc
     "namespace simverbs::channel { const char* BuildName() { return \"${VERSION}+${hash}\"; } }\n")
