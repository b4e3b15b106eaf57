add_custom_command(
  OUTPUT fallow.pb.c fallow.pb.h
  COMMAND ${NANOPB_GENERATOR} -q -I ${CMAKE_CURRENT_SOURCE_DIR}/proto -D ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/proto/fallow.proto
  DEPENDS proto/fallow.proto)

# The formats alone, for programs that need no network.
add_library(wire_format STATIC fallow.pb.c format/message.c format/platform.c format/plugin.c format/shell.c format/software.c
                               format/template.c format/ticket.c)
target_link_libraries(wire_format PUBLIC task_interface base ${NANOPB_LIBRARY})

add_library(wire STATIC
  files/bundle.c files/fetch.c files/hash.c files/serve.c
  net/lane.c net/link.c net/loop.c net/socket.c net/tls.c)
target_link_libraries(wire PUBLIC wire_format PkgConfig::OPENSSL PkgConfig::URING)
