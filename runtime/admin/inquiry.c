#include "admin/inquiry.h"

#include <stdarg.h>
#include <stdio.h>

void conclude(struct inquiry *inquiry, const char *code, const char *format, ...) {
    struct diagnosis *diagnosis = inquiry->diagnosis;
    inquiry->last = diagnosis->count < MOST_CONCLUSIONS ? &diagnosis->items[diagnosis->count++]
                                                        : &inquiry->overflow;
    *inquiry->last = (struct conclusion){
        .code = code, .lane = inquiry->lane != NULL ? inquiry->lane->name : NULL};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(inquiry->last->cause, sizeof inquiry->last->cause, format, arguments);
    va_end(arguments);
}

bool advise(struct inquiry *inquiry, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(inquiry->last->advice, sizeof inquiry->last->advice, format, arguments);
    va_end(arguments);
    return true;
}

void cite_holder(struct inquiry *inquiry, const struct holder *holder) {
    inquiry->last->key = &holder->key;
    inquiry->last->error = holder->obstacle != NULL ? holder->obstacle : holder->error;
}
