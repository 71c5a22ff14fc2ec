#include "lane/database_commit.h"

#include <string.h>

#include "base/alloc.h"
#include "kafka/position_choice.h"
#include "lane/claim.h"
#include "lane/lane.h"

void database_commit_open(struct lane *lane) {
    lane->commits.database.store = positions_open(lane->config->postgres_url);
    lane->commits.metadata_size -= strlen(COPY_MARK);
}

void database_commit_close(struct lane *lane) {
    if (lane->commits.database.store != NULL) {
        positions_close(lane->commits.database.store);
    }
    free(lane->commits.database.from);
}

static struct claim *claim_at(const struct lane *lane, int index) {
    const rd_kafka_topic_partition_t *position = &lane->commits.positions->elems[index];
    struct claim *claim = claim_find(lane, position->topic, position->partition);
    return claim != NULL && claim->commit_sent ? claim : NULL;
}

static void write_positions(void *context) {
    struct lane *lane = context;
    struct commits *commits = &lane->commits;
    const struct database_commit *database = &commits->database;
    commits->result = (int)positions_write(database->store, lane->group_name, commits->positions,
                                           database->from, &commits->error);
}

static void on_written(void *context) {
    struct lane *lane = context;
    struct commits *commits = &lane->commits;
    if (commits->result == POSITIONS_RESTORED) {
        commons_fail(lane->commons, &lane->about,
                     "the positions in Postgres have gone back, as after a restore or a failover; "
                     "start weir again, and it goes on from there");
    }
    if (commits->result != POSITIONS_OK) {
        commit_end_round(lane, commits->error.text);
        return;
    }
    for (int i = 0; i < commits->positions->cnt; i++) {
        struct claim *claim = claim_at(lane, i);
        if (claim != NULL) {
            claim->stored.offset = claim->sent_offset;
        }
        if (commits->metadata_size > 1) { /* or else the broker takes no metadata */
            position_mark_as_copy(&commits->positions->elems[i]);
        }
    }
    commit_send_to_kafka(lane);
}

void database_commit_begin_round(struct lane *lane) {
    struct commits *commits = &lane->commits;
    struct database_commit *database = &commits->database;
    database->from =
        xreallocarray(database->from, (size_t)commits->positions->cnt, sizeof *database->from);
    for (int i = 0; i < commits->positions->cnt; i++) {
        database->from[i] = MAX(claim_at(lane, i)->stored.offset, -1);
    }
    background_start(&commits->background, lane->commons->loop, write_positions, on_written, lane);
}
