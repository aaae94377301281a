// Moves tensors to and from a file as one job of the device's queue, so that no other work falls in between.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "exports.h"

namespace wl {
namespace {

constexpr size_t kChunkBytes = 8 << 20;

// The caller turns this status, which nothing else in a transfer has, into a StateFileError.
[[noreturn]] void fail(const std::string& cause) {
  throw Error(WL_ARGUMENT, cause);
}

// A descriptor of its own, because Node closes a worker's descriptors when it is terminated.
class File {
 public:
  explicit File(int descriptor) : descriptor_(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) {
    if (descriptor_ < 0) fail(std::generic_category().message(errno));
  }
  File(const File&) = delete;
  ~File() { close(descriptor_); }

  template <class ReadOrWrite>
  void move_all(ReadOrWrite move, char* data, size_t bytes, int64_t position) const {
    for (size_t done = 0; done < bytes;) {
      const ssize_t moved = move(descriptor_, data + done, bytes - done, position + done);
      if (moved == 0) fail("it was cut short while in use");
      if (moved < 0 && errno != EINTR) fail(std::generic_category().message(errno));
      if (moved > 0) done += moved;
    }
  }

 private:
  const int descriptor_;
};

struct Part {
  std::shared_ptr<Buffer> buffer;
  Region region;
  int64_t position;
};

// Calls visit(piece, its position in the file) for whole rows, or parts of one, of at most kChunkBytes.
template <class Visit>
void each_piece(const Part& part, const Visit& visit) {
  const auto [data, rows, width, pitch] = part.region;
  if (width == 0) return;
  const size_t rows_at_once = larger<size_t>(1, kChunkBytes / width);
  for (size_t row = 0; row < rows; row += rows_at_once) {
    for (size_t byte = 0; byte < width; byte += kChunkBytes) {
      const Region piece{static_cast<char*>(data) + row * pitch + byte, smaller(rows_at_once, rows - row),
                         smaller(kChunkBytes, width - byte), pitch};
      visit(piece, part.position + row * width + byte);
    }
  }
}

// The arguments are the device, a descriptor, tensors, and their positions in the file.
template <bool saving>
Napi::Value transfer(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct(saving ? "saveState()" : "loadState()");
  const auto tensors = call[2].As<Napi::Array>(), positions = call[3].As<Napi::Array>();
  std::vector<Part> parts;
  for (uint32_t index = 0; index < tensors.Length(); ++index) {
    const auto& tensor = tensor_of(tensors.Get(index));
    if (!tensor.live()) throw Error(WL_DISPOSED, "a tensor of the state has been disposed");
    parts.push_back({tensor.buffer(), tensor.region(), integer_of(positions.Get(index))});
    if (!saving) ++parts.back().buffer->revision;
  }
  const auto work = [&device, parts, file = std::make_shared<File>(integer_of(call[1]))] {
    const std::unique_ptr<char[]> chunk(new char[kChunkBytes]);
    for (const Part& part : parts) {
      each_piece(part, [&](const Region& piece, int64_t position) {
        if (saving) {
          device.finish(chunk.get(), piece);
          file->move_all(pwrite, chunk.get(), piece.bytes(), position);
        } else {
          device.require_open();
          file->move_all(pread, chunk.get(), piece.bytes(), position);
          device.backend().upload(piece, chunk.get());
          device.backend().wait();
        }
      });
    }
  };
  return promise_of(call.Env(), device, work, [](Napi::Env, bool) {});
}

}  // namespace

void export_files(Napi::Object exports) {
  define<transfer<true>>(exports, "tensorsToFile");
  define<transfer<false>>(exports, "tensorsFromFile");
}

}  // namespace wl
