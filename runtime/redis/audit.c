#include "redis/audit.h"

#include <string.h>

#include "base/text.h"

/* It may quote the server, whose words need not be UTF-8. */
static void add_risk(json_t *risks, const struct error *risk) {
    char clean[sizeof risk->text];
    text_clean(clean, sizeof clean, risk->text);
    json_array_append_new(risks, json_string(clean));
}

/* From INFO, since hosted servers often disable CONFIG. */
json_t *audit_redis(struct redis_connection *connection) {
    static const char field[] = "\nmaxmemory_policy:";
    json_t *risks = json_array();
    struct error risk = {"INFO does not name it"};
    redisReply *reply = redis_ask(connection, COMMAND("INFO"), &risk);
    const char *info = reply != NULL && reply->type == REDIS_REPLY_STRING ? reply->str : "";
    const char *policy = strstr(info, field);
    if (policy == NULL) {
        error_wrap(
            &risk,
            "make sure that Redis's maxmemory-policy is noeviction; weir cannot answer_owner");
        add_risk(risks, &risk);
    } else if (strstr(info, "\nmaxmemory_policy:noeviction") == NULL) {
        policy += strlen(field);
        error_set(&risk,
                  "Redis's maxmemory-policy is %.*s, so once it is full it evicts ids and their "
                  "copies run again; set it to noeviction",
                  (int)strcspn(policy, "\r\n"), policy);
        add_risk(risks, &risk);
    }
    if (strstr(info, "\ncluster_enabled:1") != NULL) {
        error_set(&risk, "this Redis is part of a cluster, and weir follows no redirections; "
                         "unless it serves every slot, use a single server or a proxy");
        add_risk(risks, &risk);
    }
    freeReplyObject(reply);
    return risks;
}
