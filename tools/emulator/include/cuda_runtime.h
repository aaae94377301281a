// Stands in for the CUDA toolkit's header, so that a C++ compiler builds kernels that run on the CPU.
#pragma once

#include "emulator/atomics.h"
#include "emulator/intrinsics.h"
#include "emulator/language.h"
#include "emulator/runtime_api.h"
#include "emulator/synchronization.h"
