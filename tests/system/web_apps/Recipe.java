import java.util.concurrent.CompletableFuture;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.*;

/** What the controller of docs/migrating.md needs around it. It prints each order that it gets. */
@RestController
@EnableAutoConfiguration(
        excludeName = "org.springframework.boot.jdbc.autoconfigure.DataSourceAutoConfiguration")
public class Recipe {
    record Order(String kind) {}

    static class BadOrderException extends RuntimeException {
        BadOrderException(String message) {
            super(message);
        }
    }

    static class Shipping {
        void ship(Order order) {
            System.out.println("{\"kind\":\"" + order.kind() + "\"}");
            switch (order.kind()) {
                case "bad" -> throw new BadOrderException("no such sku");
                case "failing" -> throw new IllegalStateException();
                default -> {}
            }
        }
    }

    private final Shipping shipping = new Shipping();

    // THE RECIPE

    @PostMapping("/tombstones")
    CompletableFuture<Void> takeLater(
            @RequestBody(required = false) Order order, @RequestHeader("Weir-Key") String key) {
        return CompletableFuture.runAsync(() -> shipping.ship(order == null ? new Order(key) : order));
    }

    public static void main(String[] args) {
        SpringApplication.run(Recipe.class, args);
    }
}
