// The job of ../job.py on Kafka Streams, with exactly-once on. Arguments: SERVERS TOPIC MESSAGES OUT STATE_FOLDER.
// It prints its messages a CPU-second once warm, which is after the first quarter of them.

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

static final int WINDOW = 50, COLUMNS = 8, LAGS = 5, DIMENSIONS = 40;
static final int GAP = 0, QUANTITY = 1, SIDE = 2, PRICE = 3, BID = 4, ASK = 5, BID_SIZE = 6, ASK_SIZE = 7;
static final JsonFactory JSON = JsonFactory.builder()
    .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER).build();

static final class Fill {
    final float[] columns = new float[COLUMNS];
    long time;
    int orderId; // A hash, and 0 for none.
    boolean aggressor = true;

    Fill(byte[] message) throws IOException {
        try (var json = JSON.createParser(message)) {
            json.nextToken();
            for (String key; (key = json.nextFieldName()) != null; ) {
                json.nextToken();
                switch (key) {
                    case "time" -> time = json.getLongValue();
                    case "order_id" -> orderId = json.getText().hashCode();
                    case "aggressor" -> aggressor = json.getValueAsBoolean(true);
                    case "side" -> columns[SIDE] = json.getTextCharacters()[json.getTextOffset()] == 'b' ? 1 : -1;
                    case "quantity" -> columns[QUANTITY] = json.getFloatValue();
                    case "price" -> columns[PRICE] = json.getFloatValue();
                    case "bid" -> columns[BID] = json.getFloatValue();
                    case "ask" -> columns[ASK] = json.getFloatValue();
                    case "bid_size" -> columns[BID_SIZE] = json.getFloatValue();
                    case "ask_size" -> columns[ASK_SIZE] = json.getFloatValue();
                    default -> json.skipChildren();
                }
            }
        }
    }
}

static final class Encoder {
    static final Random SEEDED = new Random(0);
    static final float[][] PATTERNS = weights(LAGS * COLUMNS, 96), HIDDEN = weights(96, 256);
    static final float[][] OUTPUT = weights(256, DIMENSIONS), CENTRES = weights(7, DIMENSIONS);

    static float[][] weights(int inputs, int outputs) {
        var matrix = new float[inputs][outputs];
        for (var row : matrix) for (int k = 0; k < outputs; k++) row[k] = (float) SEEDED.nextGaussian(0, 0.1);
        return matrix;
    }

    /** Four inputs at a time, in a loop that the JIT turns into vector instructions. */
    static float[] multiply(float[] inputs, float[][] matrix, float[] sums) {
        Arrays.fill(sums, 0);
        for (int i = 0; i < inputs.length; i += 4) {
            float a = inputs[i], b = inputs[i + 1], c = inputs[i + 2], d = inputs[i + 3];
            float[] p = matrix[i], q = matrix[i + 1], r = matrix[i + 2], s = matrix[i + 3];
            for (int k = 0; k < sums.length; k++) sums[k] += a * p[k] + b * q[k] + c * r[k] + d * s[k];
        }
        return sums;
    }

    /** From WINDOW rows of COLUMNS, which it overwrites. */
    static float[] embed(float[] orders) {
        for (int i = 0; i < orders.length; i++) {
            if (orders[i] != 0) orders[i] = Math.copySign((float) Math.log(1 + Math.abs(orders[i])), orders[i]);
        }
        float[] features = new float[LAGS * COLUMNS], matches = new float[96], pool = new float[96];
        for (int row = 0; row < orders.length; row += COLUMNS) {
            System.arraycopy(orders, row, features, 0, COLUMNS);
            for (int back = COLUMNS; back < features.length && back <= row; back += COLUMNS) {
                for (int k = 0; k < COLUMNS; k++) features[back + k] = orders[row + k] - orders[row - back + k];
            }
            multiply(features, PATTERNS, matches);
            for (int k = 0; k < pool.length; k++) pool[k] += Math.max(matches[k], 0) * (1f / WINDOW);
        }
        var hidden = multiply(pool, HIDDEN, new float[256]);
        for (int k = 0; k < hidden.length; k++) hidden[k] = Math.max(hidden[k], 0);
        return multiply(hidden, OUTPUT, new float[DIMENSIONS]);
    }

    static double distance(float[] one, float[] other) {
        float squares = 0;
        for (int k = 0; k < DIMENSIONS; k++) squares += (one[k] - other[k]) * (one[k] - other[k]);
        return Math.sqrt(squares);
    }

    static int cluster(float[] embedding) {
        int best = 0;
        for (int k = 1; k < CENTRES.length; k++) {
            if (distance(embedding, CENTRES[k]) < distance(embedding, CENTRES[best])) best = k;
        }
        return best;
    }
}

/** An agent's state is one array, changed in place. The store's cache writes it to Kafka once a commit. */
static final class Judge implements FixedKeyProcessor<String, byte[], byte[]> {
    static final int TIME = 0, ORDER_ID = 8, COUNT = 12, PREVIOUS = 16, ORDERS = PREVIOUS + 4 * DIMENSIONS;
    final Map<String, ByteBuffer> agents = new HashMap<>();
    final Runnable onMessage;
    FixedKeyProcessorContext<String, byte[]> context;
    KeyValueStore<String, byte[]> store;

    Judge(Runnable onMessage) {
        this.onMessage = onMessage;
    }

    @Override
    public void init(FixedKeyProcessorContext<String, byte[]> context) {
        this.context = context;
        store = context.getStateStore("agents");
    }

    @Override
    public void process(FixedKeyRecord<String, byte[]> message) {
        try {
            var fill = new Fill(message.value());
            if (fill.aggressor) add(fill, agents.computeIfAbsent(message.key(), this::restore), message);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        onMessage.run();
    }

    ByteBuffer restore(String agent) {
        var saved = Objects.requireNonNullElseGet(store.get(agent), () -> new byte[ORDERS + 4 * WINDOW * COLUMNS]);
        return ByteBuffer.wrap(saved).order(ByteOrder.LITTLE_ENDIAN);
    }

    void add(Fill fill, ByteBuffer agent, FixedKeyRecord<String, byte[]> message) throws IOException {
        int count = agent.getInt(COUNT);
        if (fill.orderId != 0 && fill.orderId == agent.getInt(ORDER_ID) && fill.time == agent.getLong(TIME)) {
            int at = ORDERS + 4 * ((count - 1) * COLUMNS + QUANTITY);
            agent.putFloat(at, agent.getFloat(at) + fill.columns[QUANTITY]);
        } else {
            if (count == WINDOW) context.forward(message.withValue(result(message.key(), agent)));
            count %= WINDOW;
            fill.columns[GAP] = count == 0 ? 0 : fill.time - agent.getLong(TIME);
            for (int k = 0; k < COLUMNS; k++) agent.putFloat(ORDERS + 4 * (count * COLUMNS + k), fill.columns[k]);
            agent.putLong(TIME, fill.time).putInt(ORDER_ID, fill.orderId).putInt(COUNT, count + 1);
        }
        store.put(message.key(), agent.array());
    }

    static byte[] result(String name, ByteBuffer agent) throws IOException {
        float[] orders = new float[WINDOW * COLUMNS], previous = new float[DIMENSIONS];
        var floats = agent.asFloatBuffer().get(ORDERS / 4, orders).get(PREVIOUS / 4, previous);
        var embedding = Encoder.embed(orders);
        floats.put(PREVIOUS / 4, embedding);
        var text = new ByteArrayOutputStream(1024);
        try (var json = JSON.createGenerator(text)) {
            json.writeStartObject();
            json.writeStringField("agent", name);
            json.writeNumberField("end_time", agent.getLong(TIME));
            json.writeNumberField("cluster", Encoder.cluster(embedding));
            json.writeNumberField("drift", Encoder.distance(embedding, previous));
            json.writeArrayFieldStart("embedding");
            for (float value : embedding) json.writeNumber(value);
        }
        return text.toByteArray();
    }
}

final CompletableFuture<Double> warmRate = new CompletableFuture<>();
long messages;
long counted;
double coldSeconds;

void count() {
    if (++counted == messages / 4) coldSeconds = cpuSeconds();
    if (counted == messages) warmRate.complete((messages - messages / 4) / (cpuSeconds() - coldSeconds));
}

static double cpuSeconds() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
}

void main(String[] given) {
    messages = Long.parseLong(given[2]);
    var builder = new StreamsBuilder();
    var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("agents"), Serdes.String(), Serdes.ByteArray());
    builder.addStateStore(store.withCachingEnabled())
        .stream(given[1], Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .processValues(() -> new Judge(this::count), "agents")
        .to(given[3], Produced.with(Serdes.String(), Serdes.ByteArray()));
    var settings = new Properties();
    settings.put("bootstrap.servers", given[0]);
    settings.put("application.id", given[3]);
    settings.put("state.dir", given[4]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", 200);
    settings.put("max.poll.records", 10_000);
    settings.put("buffered.records.per.partition", 100_000);
    try (var streams = new KafkaStreams(builder.build(), settings)) {
        streams.setStateListener((now, _) -> {
            if (now == KafkaStreams.State.ERROR) warmRate.completeExceptionally(new IllegalStateException("it failed"));
        });
        streams.start();
        IO.println(warmRate.join());
    }
}
