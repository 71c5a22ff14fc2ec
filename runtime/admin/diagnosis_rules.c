#include "admin/diagnosis_rules.h"

#include <stdarg.h>
#include <stdio.h>

void conclude(struct rule_context *context, const char *code, const char *format, ...) {
    struct diagnosis *diagnosis = context->diagnosis;
    context->last = diagnosis->count < MOST_CONCLUSIONS ? &diagnosis->items[diagnosis->count++]
                                                        : &context->overflow;
    *context->last = (struct conclusion){
        .code = code, .lane = context->lane != NULL ? context->lane->name : NULL};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context->last->cause, sizeof context->last->cause, format, arguments);
    va_end(arguments);
}

bool advise(struct rule_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context->last->advice, sizeof context->last->advice, format, arguments);
    va_end(arguments);
    return true;
}

void cite_holder(struct rule_context *context, const struct holder *holder) {
    context->last->key = &holder->key;
    context->last->error = holder->obstacle != NULL ? holder->obstacle : holder->error;
}
