// Errors within one addon. They cross to another only as a status and a message.
#pragma once

#include <cstdio>
#include <new>
#include <stdexcept>
#include <string>

#include "abi.h"

namespace wl {

struct Error : std::runtime_error {
  wl_status status;
  Error(wl_status status, const std::string& message) : std::runtime_error(message), status(status) {}
};

// Becomes an ArgumentError that starts with the operation's name.
inline void require(bool condition, const char* message) {
  if (!condition) throw Error(WL_ARGUMENT, message);
}

template <class Work>
wl_status catch_errors(wl_error* error, Work&& work) noexcept {
  const auto report = [&](wl_status status, const char* message) {
    std::snprintf(error->message, sizeof error->message, "%s", message);
    return status;
  };
  try {
    work();
    return WL_OK;
  } catch (const Error& caught) {
    return report(caught.status, caught.what());
  } catch (const std::bad_alloc&) {
    return report(WL_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& caught) {
    return report(WL_DEVICE_ERROR, caught.what());
  }
}

}  // namespace wl
