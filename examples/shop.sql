-- The table that the FastAPI, Express, net/http and Spring Boot apps write to.
CREATE TABLE shipments (
    sku text NOT NULL,
    quantity integer NOT NULL
);
