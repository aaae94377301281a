// The emulator as one translation unit: every addon compiles its own copy, and this way that is quick.
#include <cuda_runtime.h>

#include "builtins.h"
#include "checks.h"
#include "device.h"
#include "graphs.h"
#include "launch.h"
#include "memory.h"
#include "report.h"
#include "streams.h"
