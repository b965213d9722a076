// A back end for tests only, `backend: "probe"`, which exercises the whole contract. It copies each
// input to the output of the same number, whatever the type. The parameter `mode` says how:
//
//   echo    (default) within start()
//   late    from another thread, through a fence, after the delay; outputs are wrong until then
//   device  like late, but outputs are in memory that the host cannot address
//   stream  decoupled: `count` responses (default 3), one per round, holding back while paused;
//           each element of an INT32 output has the response's number added
//   nested  asks the model named by the parameter `target`, and passes its answer on
//
// A request's parameters override `count` and these of the config:
//   delay_us  how long late and device take, and stream per response; how long echo keeps a thread
//   gate      a file: late and device add a byte to it, and begin their delay once it has gone
//   fail      "request": this request fails alone; "batch": any batch that holds it fails;
//             "fence": its fence signals an error; "load" and "open", in the config only
// `works_in_flight` and `stateful` set those traits. An INT32 output named BATCH_SIZE, with dims
// [1] and after the copied ones, gives the size of the batch that the entry ran in.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_probe_backend;
