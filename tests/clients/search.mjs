// node search.mjs ENGINE URL INDEX: writes a document, sniffs, searches, and prints what came of it.
const [engine, node, index] = process.argv.slice(2)
const { Client } = await import(engine === 'elasticsearch' ? '@elastic/elasticsearch' : '@opensearch-project/opensearch')
const client = new Client({ node, sniffOnStart: true })
await new Promise((resolve, reject) => (client.diagnostic ?? client).once('sniff', error => error ? reject(error) : resolve()))

const written = { content: 'written from javascript' }
await client.bulk({ index, refresh: true, body: [{ index: { _id: `js-${engine}` } }, written] })

const hits = async text => {
  const reply = await client.search({ index, body: { query: { match: { content: text } } } })
  return (reply.body ?? reply).hits.hits.map(hit => hit._id)
}
console.log(JSON.stringify({
  nodes: client.connectionPool.connections.map(connection => connection.url.origin),
  byParts: await hits('trusted proxies'),
  written: await hits('javascript')
}))
await client.close()
