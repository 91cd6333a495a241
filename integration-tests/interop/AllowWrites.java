import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** {@code AllowWrites CONTROLLER USER}: lets a user write to every topic, and nothing else. */
public final class AllowWrites {
  private AllowWrites() {}

  public static void main(String[] arguments) throws Exception {
    var topics = new ResourcePattern(ResourceType.TOPIC, "*", PatternType.LITERAL);
    var entry = new AccessControlEntry("User:" + arguments[1], "*", AclOperation.WRITE, AclPermissionType.ALLOW);
    try (var admin = Admin.create(Map.of("bootstrap.controllers", arguments[0]))) {
      admin.createAcls(List.of(new AclBinding(topics, entry))).all().get();
    }
  }
}
