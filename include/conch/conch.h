/* conch runs models over streams of events. */
#ifndef CONCH_CONCH_H
#define CONCH_CONCH_H

#ifdef __cplusplus
extern "C" {
#endif

#define CONCH_API __attribute__((visibility("default")))

/* The library's version, as "MAJOR.MINOR.PATCH". */
CONCH_API const char *conch_version(void);

#ifdef __cplusplus
}
#endif

#endif
