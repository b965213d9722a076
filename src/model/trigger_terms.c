#include "model/trigger_terms.h"

const char *const conch_place_names[CONCH_PLACES] = {
    "", "cpu", "opencl", "cuda", "remote-cpu", "remote-opencl", "remote-cuda", "remote"};
