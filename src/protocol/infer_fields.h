// The field numbers of the inference messages in Triton's grpc_service.proto.
#pragma once

enum {  // ModelInferRequest and ModelInferResponse
  CONCH_INFER_MODEL_NAME = 1,
  CONCH_INFER_MODEL_VERSION,
  CONCH_INFER_ID,
  CONCH_INFER_PARAMETERS,
  CONCH_REQUEST_INPUTS = 5,
  CONCH_REQUEST_OUTPUTS,
  CONCH_REQUEST_RAW_CONTENTS,
  CONCH_RESPONSE_OUTPUTS = 5,
  CONCH_RESPONSE_RAW_CONTENTS,
};

enum { CONCH_STREAM_ERROR_MESSAGE = 1, CONCH_STREAM_RESPONSE };

enum {
  CONCH_TENSOR_NAME = 1,
  CONCH_TENSOR_DATATYPE,
  CONCH_TENSOR_SHAPE,
  CONCH_TENSOR_PARAMETERS,
  CONCH_TENSOR_CONTENTS,
};

enum { CONCH_WANTED_NAME = 1, CONCH_WANTED_PARAMETERS };

// An entry of a map. The fields of a parameter's value are numbered as conch_parameter_kind is.
enum { CONCH_ENTRY_KEY = 1, CONCH_ENTRY_VALUE };
