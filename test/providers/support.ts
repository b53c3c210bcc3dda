/** gRPC for calls that no service definition has. */
import { once } from 'node:events';
import { connect } from 'node:http2';
import { rig } from '../../src/simulator/grpc/index.ts';
import { NAME } from '../grpc/peers.ts';
import { stage } from '../support/stage.ts';

export async function rawGrpc(url: string, method: string, body: Buffer) {
  const session = connect(url);
  const headers = { ':method': 'POST', ':path': `/${NAME}/${method}`, 'content-type': 'application/grpc' };
  await once(session.request(headers).end(body).resume(), 'close');
  session.close();
}

export async function grpcBehindGuard(settings: object) {
  const staged = await stage('grpc', rig, { ...settings });
  const writes = () => staged.cloud.calls.filter((call) => !/NodeGroup(TargetSize|Nodes)\b/.test(call)).length;
  return { ...staged, writes, failReads: () => void (staged.pool.lies.throttled = true) };
}
