import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Usage: URL KEY FILE. Uploads the file twice, with a stated length and in chunks. */
class Upload {
    public static void main(String[] arguments) throws Exception {
        var head = "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a\"\r\n\r\n";
        var parts = List.of(
            head.getBytes(), Files.readAllBytes(Path.of(arguments[2])), "\r\n--b--\r\n".getBytes());
        var sized = HttpRequest.BodyPublishers.concat(
            parts.stream()
                .map(HttpRequest.BodyPublishers::ofByteArray)
                .toArray(HttpRequest.BodyPublisher[]::new));
        var client = HttpClient.newHttpClient();
        for (var body : List.of(sized, HttpRequest.BodyPublishers.ofByteArrays(parts))) {
            var request = HttpRequest.newBuilder(URI.create(arguments[0]))
                .header("Authorization", "Bearer " + arguments[1])
                .header("Content-Type", "multipart/form-data; boundary=b")
                .POST(body)
                .build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
