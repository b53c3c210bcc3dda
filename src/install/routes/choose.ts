/** Finds the route for an autoscaler, from its provider. */
import { CannotGuard, CannotInject } from '../errors.ts';
import { wordsOf } from '../flags.ts';
import { awsRoute } from './aws.ts';
import { azureRoute } from './azure.ts';
import { clusterApiRoute } from './cluster-api.ts';
import { grpcRoute } from './grpc.ts';
import { type Route, ROUTES, type Situation } from './route.ts';

const PROVIDERS = [
  { flag: 'aws', setting: 'aws', route: awsRoute },
  { flag: 'azure', setting: 'azure', route: azureRoute },
  { flag: 'externalgrpc', setting: 'grpc', route: grpcRoute },
  { flag: 'clusterapi', setting: 'cluster-api', route: clusterApiRoute },
] as const;

export function chooseRoute(situation: Situation): Route {
  const { autoscaler, given, wanted } = situation;
  const flag = autoscaler.flag('cloud-provider');
  if (flag === undefined && wordsOf(autoscaler.container).some((word) => /cluster-autoscaler\s|\s--\w/.test(word))) {
    throw new CannotGuard(
      "the autoscaler's flags are inside a shell script, where inject can neither read nor set them",
      'Start it directly, with one flag to each item of command or args',
    );
  }
  const provider = PROVIDERS.find((each) => each.flag === flag);
  if (!provider) {
    const known = PROVIDERS.map((each) => each.flag).join(', ');
    throw flag === undefined
      ? new CannotInject('the autoscaler has no --cloud-provider', `Set it to one of ${known}`)
      : new CannotGuard(
          `the guard has no route for --cloud-provider=${flag}, only for ${known}`,
          'Serve that provider through externalgrpc',
        );
  }
  for (const [option, chosen] of [
    ['--route', wanted && ROUTES[wanted]],
    ['--provider', given.get('provider')],
    ['--aws-region', situation.region && 'aws'],
  ]) {
    if (chosen && chosen !== provider.setting) {
      throw new CannotInject(`${option} is for ${chosen}, but the autoscaler's provider is ${flag}`, 'Leave it out');
    }
  }
  return provider.route(situation);
}
