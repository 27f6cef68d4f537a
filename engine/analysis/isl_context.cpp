#include "analysis/isl_context.h"
