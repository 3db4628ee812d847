import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Makes the test broker as strict as managed services say that they are. See tests/kafka/test_managed.py. */
public class Managed {
    /** Takes only topic settings that MSK Serverless lists, and limits retention as some tiers do. */
    public static class Policy implements CreateTopicPolicy {
        private static final Set<String> ALLOWED =
                Set.of("cleanup.policy", "compression.type", "max.message.bytes", "retention.bytes", "retention.ms");
        private static final long YEAR_MS = 365L * 24 * 3600 * 1000;

        @Override
        public void validate(RequestMetadata topic) {
            if (topic.topic().startsWith("__")) return;
            topic.configs().forEach((name, value) -> {
                if (!ALLOWED.contains(name) || name.equals("retention.ms") && Long.parseLong(value) > YEAR_MS) {
                    throw new PolicyViolationException(name + " is not allowed");
                }
            });
        }

        @Override
        public void configure(Map<String, ?> settings) {}

        @Override
        public void close() {}
    }

    /** Takes an unsigned JWT, or an address presigned for MSK. No signature is checked. */
    public static class Tokens extends OAuthBearerUnsecuredValidatorCallbackHandler {
        private static final List<String> PRESIGNED = List.of(
                "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect",
                "X-Amz-Credential=AKIDEXAMPLE%2F",
                "X-Amz-Signature=");

        private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
                implements OAuthBearerToken {}

        @Override
        public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
            switch (callbacks[0]) {
                case OAuthBearerValidatorCallback login when !login.tokenValue().contains(".") -> {
                    var address = new String(Base64.getUrlDecoder().decode(login.tokenValue()), UTF_8);
                    if (PRESIGNED.stream().allMatch(address::contains)) {
                        login.token(new Token(address, Set.of(), System.currentTimeMillis() + 900_000, "role", null));
                    } else {
                        login.error("invalid_token", null, null);
                    }
                }
                case OAuthBearerExtensionsValidatorCallback check when check.token().principalName().equals("pooled") -> {
                    if (!"pool-1".equals(check.inputExtensions().map().get("identityPoolId"))) {
                        check.error("identityPoolId", "is not this user's");
                    }
                }
                default -> super.handle(callbacks);
            }
        }
    }
}
