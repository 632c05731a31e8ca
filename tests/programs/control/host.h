// A library that is not traced, and calls back into a program that is.
#pragma once

typedef void (*callback)(void);

// Calls `first`, and once that has failed calls `second` from deeper in the stack.
void host_try(callback first, callback second);
void host_fail(void);
// Calls each in turn, from one place.
void host_dispatch(const callback* each, int count);
// Calls `first`, and then `second` from deeper in the stack.
void host_sequence(callback first, callback second);
void host_idle(void);
// Calls it so many times, and never twice with the same leap of the stack pointer.
void host_scatter(callback function, int count);
