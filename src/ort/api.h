// The part of ONNX Runtime's C interface that conch uses. Its wheel has no header, but the
// interface is one table of functions to which releases only append, so a function is known by its
// place. Names are ONNX Runtime's own, so that its reference applies.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ORT_API_VERSION = 16 };  // release 1.16

typedef struct OrtStatus OrtStatus;  // NULL is success
typedef struct OrtEnv OrtEnv;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtValue OrtValue;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtOptionalTypeInfo OrtOptionalTypeInfo;
typedef struct OrtTensorInfo OrtTensorInfo;            // OrtTensorTypeAndShapeInfo
typedef struct OrtProviderOptions OrtProviderOptions;  // CUDA's or TensorRT's, version 2

typedef struct OrtApiBase {
  void *const *(*GetApi)(uint32_t version);  // NULL if the release is older
  const char *(*GetVersionString)(void);
} OrtApiBase;

typedef struct OrtAllocator {
  uint32_t version;
  void *(*Alloc)(struct OrtAllocator *self, size_t size);
  void (*Free)(struct OrtAllocator *self, void *memory);
  const OrtMemoryInfo *(*Info)(const struct OrtAllocator *self);
  void *later_additions[8];
} OrtAllocator;

enum { ORT_LOG_VERBOSE, ORT_LOG_INFO, ORT_LOG_WARNING, ORT_LOG_ERROR };
enum { ORT_KIND_TENSOR = 1, ORT_KIND_OPTIONAL = 6 };
enum { ORT_DEVICE_ALLOCATOR = 0, ORT_DEFAULT_MEMORY = 0 };

typedef void OrtLog(void *context, int severity, const char *category, const char *id,
                    const char *location, const char *message);
typedef void *OrtStartThread(void *context, void (*run)(void *), void *argument);
typedef void OrtJoinThread(void *thread);
typedef const char *const *OrtStrings;

// X(place, result, name, parameters...)
// clang-format off
#define CONCH_ORT_SLOTS(X) \
  X(1, int, GetErrorCode, const OrtStatus *) \
  X(2, const char *, GetErrorMessage, const OrtStatus *) \
  X(4, OrtStatus *, CreateEnvWithCustomLogger, OrtLog *, void *, int, const char *, OrtEnv **) \
  X(6, OrtStatus *, DisableTelemetryEvents, const OrtEnv *) \
  X(7, OrtStatus *, CreateSession, const OrtEnv *, const char *, const OrtSessionOptions *, \
    OrtSession **) \
  X(8, OrtStatus *, CreateSessionFromArray, const OrtEnv *, const void *, size_t, \
    const OrtSessionOptions *, OrtSession **) \
  X(9, OrtStatus *, Run, OrtSession *, const OrtRunOptions *, OrtStrings, OrtValue *const *, \
    size_t, OrtStrings, size_t, OrtValue **) \
  X(10, OrtStatus *, CreateSessionOptions, OrtSessionOptions **) \
  X(11, OrtStatus *, SetOptimizedModelFilePath, OrtSessionOptions *, const char *) \
  X(13, OrtStatus *, SetSessionExecutionMode, OrtSessionOptions *, int) \
  X(17, OrtStatus *, DisableMemPattern, OrtSessionOptions *) \
  X(19, OrtStatus *, DisableCpuMemArena, OrtSessionOptions *) \
  X(23, OrtStatus *, SetSessionGraphOptimizationLevel, OrtSessionOptions *, int) \
  X(24, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int) \
  X(25, OrtStatus *, SetInterOpNumThreads, OrtSessionOptions *, int) \
  X(30, OrtStatus *, SessionGetInputCount, const OrtSession *, size_t *) \
  X(31, OrtStatus *, SessionGetOutputCount, const OrtSession *, size_t *) \
  X(32, OrtStatus *, SessionGetOverridableInitializerCount, const OrtSession *, size_t *) \
  X(33, OrtStatus *, SessionGetInputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **) \
  X(34, OrtStatus *, SessionGetOutputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **) \
  X(35, OrtStatus *, SessionGetOverridableInitializerTypeInfo, const OrtSession *, size_t, \
    OrtTypeInfo **) \
  X(36, OrtStatus *, SessionGetInputName, const OrtSession *, size_t, OrtAllocator *, char **) \
  X(37, OrtStatus *, SessionGetOutputName, const OrtSession *, size_t, OrtAllocator *, char **) \
  X(38, OrtStatus *, SessionGetOverridableInitializerName, const OrtSession *, size_t, \
    OrtAllocator *, char **) \
  X(39, OrtStatus *, CreateRunOptions, OrtRunOptions **) \
  X(46, OrtStatus *, RunOptionsSetTerminate, OrtRunOptions *) \
  X(47, OrtStatus *, RunOptionsUnsetTerminate, OrtRunOptions *) \
  X(48, OrtStatus *, CreateTensorAsOrtValue, OrtAllocator *, const int64_t *, size_t, int, \
    OrtValue **) \
  X(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *, size_t, \
    const int64_t *, size_t, int, OrtValue **) \
  X(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
  X(53, OrtStatus *, GetStringTensorDataLength, const OrtValue *, size_t *) \
  X(55, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *, const OrtTensorInfo **) \
  X(56, OrtStatus *, GetOnnxTypeFromTypeInfo, const OrtTypeInfo *, int *) \
  X(60, OrtStatus *, GetTensorElementType, const OrtTensorInfo *, int *) \
  X(61, OrtStatus *, GetDimensionsCount, const OrtTensorInfo *, size_t *) \
  X(62, OrtStatus *, GetDimensions, const OrtTensorInfo *, int64_t *, size_t) \
  X(63, OrtStatus *, GetSymbolicDimensions, const OrtTensorInfo *, const char **, size_t) \
  X(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorInfo **) \
  X(69, OrtStatus *, CreateCpuMemoryInfo, int, int, OrtMemoryInfo **) \
  X(78, OrtStatus *, GetAllocatorWithDefaultOptions, OrtAllocator **) \
  X(93, void, ReleaseStatus, OrtStatus *) \
  X(95, void, ReleaseSession, OrtSession *) \
  X(96, void, ReleaseValue, OrtValue *) \
  X(97, void, ReleaseRunOptions, OrtRunOptions *) \
  X(98, void, ReleaseTypeInfo, OrtTypeInfo *) \
  X(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorInfo *) \
  X(100, void, ReleaseSessionOptions, OrtSessionOptions *) \
  X(127, OrtStatus *, GetStringTensorElementLength, const OrtValue *, size_t, size_t *) \
  X(128, OrtStatus *, GetStringTensorElement, const OrtValue *, size_t, size_t, void *) \
  X(130, OrtStatus *, AddSessionConfigEntry, OrtSessionOptions *, const char *, const char *) \
  X(161, OrtStatus *, GetCurrentGpuDeviceId, int *) \
  X(170, OrtStatus *, SessionOptionsAppendExecutionProvider_TensorRT_V2, OrtSessionOptions *, \
    const OrtProviderOptions *) \
  X(171, OrtStatus *, CreateTensorRTProviderOptions, OrtProviderOptions **) \
  X(172, OrtStatus *, UpdateTensorRTProviderOptions, OrtProviderOptions *, OrtStrings, OrtStrings, \
    size_t) \
  X(174, void, ReleaseTensorRTProviderOptions, OrtProviderOptions *) \
  X(176, OrtStatus *, RegisterAllocator, OrtEnv *, OrtAllocator *) \
  X(192, OrtStatus *, HasValue, const OrtValue *, int *) \
  X(196, OrtStatus *, SessionOptionsSetCustomCreateThreadFn, OrtSessionOptions *, \
    OrtStartThread *) \
  X(197, OrtStatus *, SessionOptionsSetCustomThreadCreationOptions, OrtSessionOptions *, void *) \
  X(198, OrtStatus *, SessionOptionsSetCustomJoinThreadFn, OrtSessionOptions *, OrtJoinThread *) \
  X(204, OrtStatus *, SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions *, \
    const OrtProviderOptions *) \
  X(205, OrtStatus *, CreateCUDAProviderOptions, OrtProviderOptions **) \
  X(206, OrtStatus *, UpdateCUDAProviderOptions, OrtProviderOptions *, OrtStrings, OrtStrings, \
    size_t) \
  X(208, void, ReleaseCUDAProviderOptions, OrtProviderOptions *) \
  X(210, OrtStatus *, AddExternalInitializers, OrtSessionOptions *, OrtStrings, OrtValue *const *, \
    size_t) \
  X(216, OrtStatus *, SessionOptionsAppendExecutionProvider, OrtSessionOptions *, const char *, \
    OrtStrings, OrtStrings, size_t) \
  X(228, OrtStatus *, RegisterCustomOpsLibrary_V2, OrtSessionOptions *, const char *) \
  X(250, OrtStatus *, CastTypeInfoToOptionalTypeInfo, const OrtTypeInfo *, \
    const OrtOptionalTypeInfo **) \
  X(251, OrtStatus *, GetOptionalContainedTypeInfo, const OrtOptionalTypeInfo *, OrtTypeInfo **) \
  X(252, OrtStatus *, GetResizedStringTensorElementBuffer, OrtValue *, size_t, size_t, char **)

// Those that are NULL before release 1.24.
enum { ORT_LATE_API_VERSION = 24 };
#define CONCH_ORT_LATE_SLOTS(X) \
  X(279, OrtStatus *, AddExternalInitializersFromFilesInMemory, OrtSessionOptions *, OrtStrings, \
    char *const *, const size_t *, size_t) \
  X(390, bool, TensorTypeAndShape_HasShape, const OrtTensorInfo *)
// clang-format on

typedef struct conch_ort_api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define CONCH_ORT_MEMBER(place, result, name, ...) result (*name)(__VA_ARGS__);
  CONCH_ORT_SLOTS(CONCH_ORT_MEMBER)
  CONCH_ORT_LATE_SLOTS(CONCH_ORT_MEMBER)
#undef CONCH_ORT_MEMBER
} conch_ort_api;
