// A square tile in local memory, of which neither a row nor a column meets a bank twice.
#pragma once

#include "WorkGroup.h"

using Transposer = Scalar[kLanes][kLanes + 1];
static_assert(sizeof(Transposer) <= LOCAL_BYTES);
