// Sends a message over TensorPipe's ibv transport and back. The arguments are `server` or `client`,
// and the server's address with its port. Exits 1 on an error or wrong data.
#include <tensorpipe/tensorpipe.h>
#include <tensorpipe/transport/connection.h>
#include <tensorpipe/transport/listener.h>

#include <cstdio>
#include <future>
#include <memory>
#include <string>

namespace {

using tensorpipe::Error;
using tensorpipe::transport::Connection;

// Empty after an error.
std::string Read(Connection& connection) {
  std::promise<std::string> message;
  connection.read([&](const Error& error, const void* bytes, size_t size) {
    message.set_value(error ? "" : std::string(static_cast<const char*>(bytes), size));
  });
  return message.get_future().get();
}

bool Write(Connection& connection, const std::string& message) {
  std::promise<bool> written;
  connection.write(message.data(), message.size(),
                   [&](const Error& error) { written.set_value(!error); });
  return written.get_future().get();
}

bool Serve(tensorpipe::transport::Context& context, const std::string& address) {
  const auto listener = context.listen(address);
  std::promise<std::shared_ptr<Connection>> accepted;
  listener->accept([&](const Error& /*error*/, std::shared_ptr<Connection> connection) {
    accepted.set_value(std::move(connection));
  });
  const std::shared_ptr<Connection> client = accepted.get_future().get();
  // The last read ends when the client has closed.
  return client != nullptr && Write(*client, Read(*client)) && Read(*client).empty();
}

bool Call(tensorpipe::transport::Context& context, const std::string& address) {
  const std::string message(1 << 18, 'x');
  const auto server = context.connect(address);
  return Write(*server, message) && Read(*server) == message && std::puts("it came back") > 0;
}

}  // namespace

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  const auto context = tensorpipe::transport::ibv::create();
  const bool passed =
      std::string(argv[1]) == "server" ? Serve(*context, argv[2]) : Call(*context, argv[2]);
  context->join();
  return passed ? 0 : 1;
}
