// The emulator as one translation unit: every addon has its own copy, so it must compile quickly.
#include <cuda_runtime.h>

#include "builtins.h"
#include "checks.h"
#include "device.h"
#include "graphs.h"
#include "launch.h"
#include "memory.h"
#include "report.h"
#include "streams.h"
