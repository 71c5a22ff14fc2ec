import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.TimestampProto;
import com.google.protobuf.util.JsonFormat;
import java.io.ByteArrayOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;

/**
 * Decodes the file `record` to JSON in UTF-8 by the file `schema`, many times, and reuses all that
 * the library lets it. Prints the JSON, and the process's microseconds of CPU for each record after
 * a warm-up. The properties are job, folder and records. The job avro-write makes the record, from
 * Avro's own JSON in that file.
 */
public class Peer {
    interface Job {
        byte[] toJson(byte[] record) throws Exception;
    }

    static Job protobuf(byte[] schema) throws Exception {
        FileDescriptor[] imports = {TimestampProto.getDescriptor()};
        Descriptor type =
            FileDescriptor.buildFrom(FileDescriptorProto.parseFrom(schema), imports).getMessageTypes().get(0);
        JsonFormat.Printer printer =
            JsonFormat.printer().preservingProtoFieldNames().omittingInsignificantWhitespace();
        StringBuilder text = new StringBuilder();
        return record -> {
            text.setLength(0);
            printer.appendTo(DynamicMessage.parseFrom(type, record), text);
            return text.toString().getBytes(UTF_8);
        };
    }

    static class AvroReader {
        final GenericDatumReader<Object> reader;
        BinaryDecoder decoder;
        Object last;

        AvroReader(Schema schema, GenericData model) {
            reader = new GenericDatumReader<>(schema, schema, model);
        }

        Object read(byte[] record) throws Exception {
            decoder = DecoderFactory.get().binaryDecoder(record, decoder);
            return last = reader.read(last, decoder);
        }
    }

    /** The same JSON as weir's. */
    static Job avroPlain(Schema schema) {
        GenericData model = new GenericData();
        model.addLogicalTypeConversion(new TimeConversions.TimestampMillisConversion());
        AvroReader reader = new AvroReader(schema, model);
        return record -> model.toString(reader.read(record)).getBytes(UTF_8);
    }

    /** Avro's own JSON, which wraps unions and leaves a timestamp as a number. */
    static Job avroEncoder(Schema schema) throws Exception {
        AvroReader reader = new AvroReader(schema, new GenericData());
        GenericDatumWriter<Object> writer = new GenericDatumWriter<>(schema);
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        Encoder encoder = EncoderFactory.get().jsonEncoder(schema, out);
        return record -> {
            out.reset();
            writer.write(reader.read(record), encoder);
            encoder.flush();
            return out.toByteArray();
        };
    }

    static void writeAvro(Schema schema, Path file) throws Exception {
        Object value = new GenericDatumReader<>(schema)
            .read(null, DecoderFactory.get().jsonDecoder(schema, Files.readString(file)));
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        new GenericDatumWriter<>(schema).write(value, EncoderFactory.get().directBinaryEncoder(out, null));
        Files.write(file, out.toByteArray());
    }

    static double cpuMicrosEach(Job job, byte[] record, long count) throws Exception {
        long before = cpuNanos(), bytes = 0;
        for (long i = 0; i < count; i++) {
            bytes += job.toJson(record).length;
        }
        if (bytes < count * record.length) {
            throw new IllegalStateException("the JSON is too short");
        }
        return (cpuNanos() - before) / 1e3 / count;
    }

    static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    public static void main(String[] arguments) throws Exception {
        String name = System.getProperty("job");
        Path folder = Path.of(System.getProperty("folder"));
        byte[] schema = Files.readAllBytes(folder.resolve("schema"));
        Schema avro = name.startsWith("avro") ? new Schema.Parser().parse(new String(schema, UTF_8)) : null;
        if (name.equals("avro-write")) {
            writeAvro(avro, folder.resolve("record"));
            return;
        }
        Job job = avro == null ? protobuf(schema) : name.equals("avro-plain") ? avroPlain(avro) : avroEncoder(avro);
        byte[] record = Files.readAllBytes(folder.resolve("record"));
        System.out.println(new String(job.toJson(record), UTF_8));
        long records = Long.getLong("records");
        for (int i = 0; i < 10; i++) {
            cpuMicrosEach(job, record, records / 5);
        }
        System.out.println(cpuMicrosEach(job, record, records));
    }
}
