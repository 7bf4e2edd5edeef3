// Writes and reads through the sidecar with an engine's official JavaScript client, and prints the best hit's source.
//
// Usage: client.js opensearch|elasticsearch URL INDEX QUERY TEXT TEXT TEXT
const [product, node, index, query, ...texts] = process.argv.slice(2);
const elastic = product === "elasticsearch";
const { Client } = require(elastic ? "@elastic/elasticsearch" : "@opensearch-project/opensearch");

async function main() {
  const client = new Client({ node, compression: elastic ? true : "gzip" });
  await new Promise((resolve, reject) => {
    const events = elastic ? client.diagnostic : client;
    events.on("sniff", (error) => (error ? reject(error) : resolve()));
    client.transport.sniff({ reason: "test" });
  });

  await client.index({ index, id: "a/1", body: { text: "to be replaced" } });
  await client.update({ index, id: "a/1", body: { doc: { text: texts[0] } } });
  await client.helpers.bulk({
    datasource: texts.slice(1).map((text) => ({ text })),
    onDocument: () => ({ index: { _index: index } }),
  });
  await client.indices.refresh({ index });

  const reply = await client.search({ index, body: { query: { match: { splade: query } } } });
  console.log(JSON.stringify((elastic ? reply : reply.body).hits.hits[0]._source));
  await client.close();
}

main();
