/* For scenarios that run tests/plugins/effects.c. */
#ifndef WEIR_TESTS_E2E_EFFECTS_H
#define WEIR_TESTS_E2E_EFFECTS_H

/* Makes it emit to a new topic of one partition, whose name it returns. */
const char *use_output_topic(void);
/* Makes it write to a new Postgres, which also deduplicates by that id. */
void use_effects_table(const char *id);

/* Events have the keys e0, e1 and so on. Every fifth is written twice, to two partitions. */
void produce_events_with_copies(int count, int partitions);
void assert_each_event_once_in_table(int count);
void assert_each_event_once_in_topic(const char *topic, int count);

#endif
