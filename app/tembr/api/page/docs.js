// Swagger UI, with forms that send only what was filled in. Left to itself it invents a value for
// each optional field, sends a cleared one as empty, and joins a list with commas.

const spec = await (await fetch("openapi.json")).json();

for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
  const form = operation.requestBody?.content["multipart/form-data"];
  if (!form) continue;
  const { properties, required } = spec.components.schemas[form.schema.$ref.split("/").pop()];
  form.encoding = {};
  for (const [name, field] of Object.entries(properties)) {
    if (required.includes(name)) continue;
    if (field.type === "array") form.encoding[name] = { explode: true };
    field.examples = [field.default ?? ""];
  }
}

const neverSendEmpty = () => ({ components: { ParameterIncludeEmpty: () => null } });

SwaggerUIBundle({
  spec,
  dom_id: "#swagger-ui",
  deepLinking: true,
  validatorUrl: null,
  presets: [SwaggerUIBundle.presets.apis],
  plugins: [neverSendEmpty],
});
