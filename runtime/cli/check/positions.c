/* Tests whether both lanes would know where to start. */
#include <string.h>

#include "cli/check/check.h"
#include "config/subscription.h"
#include "kafka/group_positions.h"

static bool is_read(const struct config *config, enum lane_id lane, const char *topic) {
    return lane == LANE_MAIN ? subscription_find(&config->topics, topic) != NULL
                             : strcmp(topic, config->retry.topic) == 0;
}

static void report_choices(struct check *check, enum lane_id lane,
                           const struct group_positions *positions) {
    int adopted = 0;
    for (int i = 0; i < positions->chosen->cnt; i++) {
        if (!is_read(check->config, lane, positions->chosen->elems[i].topic)) {
            continue;
        }
        enum choice choice = group_positions_choice(positions, i);
        if (choice == CHOICE_IN_DOUBT) {
            struct error error;
            group_positions_explain_doubt(positions, i, &error);
            check_report(check, FINDING_ERROR, "%s", error.text);
            return;
        }
        adopted += choice == CHOICE_COMMIT;
    }
    if (adopted > 0 && positions->mode == COMMIT_POSTGRES) {
        check_report(check, FINDING_OK,
                     "group %s goes on from Kafka's commits in %d partition%s, and keeps its "
                     "positions in Postgres from then on",
                     positions->group, adopted, adopted == 1 ? "" : "s");
    }
}

void check_positions(struct check *check) {
    const struct config *config = check->config;
    struct error error;
    rd_kafka_t *client = group_positions_open_client(config, &error);
    if (client == NULL) {
        check_report(check, FINDING_ERROR, "%s", error.text);
        return;
    }
    struct position_table *database = position_table_open(config->postgres_url);
    for (enum lane_id lane = 0; lane < (config->retry.topic != NULL ? LANE_COUNT : 1); lane++) {
        struct group_positions positions = {
            .group = config->lanes[lane].group, .mode = config->commit_mode, .database = database};
        if (group_positions_read(&positions, client, check->timeout_ms, &error) == 0) {
            report_choices(check, lane, &positions);
        } else {
            check_report(check, FINDING_ERROR, "%s", error.text);
        }
        group_positions_free(&positions);
    }
    position_table_close(database);
    group_positions_close_client(client);
}
