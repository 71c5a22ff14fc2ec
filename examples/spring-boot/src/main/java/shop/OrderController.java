package shop;

import com.fasterxml.jackson.annotation.JsonInclude;
import java.util.ArrayList;
import java.util.List;
import org.springframework.http.HttpStatus;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.transaction.CannotCreateTransactionException;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import tools.jackson.databind.JsonNode;

/** Takes batches of orders from weir, and ships each one exactly once. */
@RestController
class OrderController {
    // The value stays a tree, or one bad record would fail the whole request.
    record KafkaRecord(String id, JsonNode value) {}

    record Batch(List<KafkaRecord> records) {}

    record Invoice(String id, String sku, int quantity) {}

    record Message(String topic, String key, Object value) {}

    @JsonInclude(JsonInclude.Include.NON_NULL)
    record Result(int index, String verdict, String error, List<Message> emit) {}

    record Reply(List<Result> results) {}

    private final JdbcClient db;

    OrderController(JdbcClient db) {
        this.db = db;
    }

    // An exception rolls the batch back and answers 500. weir then sends its records one by one.
    @PostMapping("/orders")
    @Transactional(rollbackFor = Exception.class)
    public Reply takeOrders(@RequestBody Batch batch) {
        var results = new ArrayList<Result>();
        for (int index = 0; index < batch.records().size(); index++) {
            results.add(takeOrder(index, batch.records().get(index)));
        }
        return new Reply(results);
    }

    private Result takeOrder(int index, KafkaRecord record) {
        JsonNode order = record.value();
        String sku = order == null ? "" : order.path("sku").stringValue("");
        int quantity = order == null ? 0 : order.path("quantity").intValue(0);
        if (sku.isEmpty() || quantity <= 0) {
            // Before first_time, so that the dead letter can be replayed.
            return new Result(index, "reject", "an order needs a sku and a positive quantity", null);
        }

        if (db.sql("SELECT weir.first_time(?)").param(record.id()).query(Boolean.class).single()) {
            db.sql("INSERT INTO shipments (sku, quantity) VALUES (?, ?)").params(sku, quantity).update();
        }

        // A repeat emits the same again, because the first reply may never have reached weir.
        var invoice = new Invoice(record.id(), sku, quantity);
        return new Result(index, "ok", null, List.of(new Message("invoices", sku, invoice)));
    }

    // On a 503 weir waits, and spends no attempt.
    @ExceptionHandler(CannotCreateTransactionException.class)
    @ResponseStatus(HttpStatus.SERVICE_UNAVAILABLE)
    public String databaseIsDown() {
        return "no database connection";
    }
}
