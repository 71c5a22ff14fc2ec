/* What the rules of a diagnosis share. A rule returns whether it found its cause. */
#ifndef WEIR_ADMIN_DIAGNOSIS_RULES_H
#define WEIR_ADMIN_DIAGNOSIS_RULES_H

#include "admin/diagnosis.h"

struct rule_context {
    const struct snapshot *snapshot;
    const struct lane_view *lane; /* NULL while it is about the instance */
    struct diagnosis *diagnosis;
    struct conclusion *last, overflow;
};

/* Adds a conclusion about the lane, which the next two complete. */
void conclude(struct rule_context *context, const char *code, const char *format, ...)
    PRINTF_LIKE(3);
/* Returns true, so that a rule can end with it. */
bool advise(struct rule_context *context, const char *format, ...) PRINTF_LIKE(2);
void cite_holder(struct rule_context *context, const struct holder *holder);

/* Why a lane that nothing stops is behind, if it is. With `held`, a single record is already known
 * to hold a watermark, and only limits of the whole lane are reported. */
void find_bottleneck(struct rule_context *context, bool held);

#endif
