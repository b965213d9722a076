/* The types of a tensor's elements. Values are row-major and unpadded. */
#ifndef CONCH_TYPE_H
#define CONCH_TYPE_H

/* The numbers are those of Triton's DataType. */
typedef enum conch_type {
  CONCH_BOOL = 1, /* one byte */
  CONCH_UINT8 = 2,
  CONCH_UINT16 = 3,
  CONCH_UINT32 = 4,
  CONCH_UINT64 = 5,
  CONCH_INT8 = 6,
  CONCH_INT16 = 7,
  CONCH_INT32 = 8,
  CONCH_INT64 = 9,
  CONCH_FP16 = 10,
  CONCH_FP32 = 11,
  CONCH_FP64 = 12,
  CONCH_STRING = 13, /* any bytes */
  CONCH_BF16 = 14
} conch_type;

#endif
