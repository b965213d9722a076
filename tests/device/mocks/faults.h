// Makes a mock driver's calls fail. support/devices.py says how to ask for that.
#pragma once

#define MOCK_EXPORT __attribute__((visibility("default")))

// Counts a call, and gives the error that it should return, or 0.
int mock_fault(const char *function);
