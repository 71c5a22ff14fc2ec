/* Checks for weir's own bugs. They stay on in production, so no input may be able to trip one. */
#ifndef WEIR_BASE_INVARIANT_H
#define WEIR_BASE_INVARIANT_H

#define INVARIANT(condition)                                                                       \
    ((condition) ? (void)0 : invariant_failed(#condition, __FILE__, __LINE__))

_Noreturn void invariant_failed(const char *condition, const char *file, int line);

#endif
