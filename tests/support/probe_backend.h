// A back end for tests only, `backend: "probe"`, which exercises the whole contract. It copies each
// input to the output of the same number, whatever the type. The config's parameter `mode` says
// how:
//
//   echo    (default) within start()
//   late    from another thread, through a fence, after the delay; outputs are wrong until then
//   device  like late, but outputs are in memory that the host cannot address
//   stream  decoupled: `count` responses (a request parameter, default 3), one per round, holding
//           back while paused; each element of an INT32 output has the response's number added
//   nested  asks the model named by the config's parameter `target`, and passes its answer on
//
// Parameters of the config, which a request's parameters of the same name override:
//   delay_us  how long late and device take; for echo, how long start() keeps its thread
//   fail      "request": this request fails alone; "batch": any batch that holds it fails;
//             "fence": late and device signal an error; "load" and "open", in the config only
// `works_in_flight`, in the config only, sets that trait. An INT32 output named BATCH_SIZE, with
// dims [1] and after the copied ones, gives the size of the batch that the entry ran in.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_probe_backend;
