import type { ReactNode } from 'react';
import type { ActivityDetail } from '../../../resources/listings.ts';
import { path } from '../../api/address.ts';
import { useDeclared } from '../../api/catalog.ts';
import { Tag } from '../../parts/badge.tsx';
import { Card, Facts, Page, Tabs } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { LoadedPage } from '../../parts/states.tsx';
import { ContractView } from '../../payloads/schema-tree.tsx';
import { Revisions } from './revisions.tsx';
import { TryIt } from './try-it.tsx';
import { Usage } from './usage.tsx';

export function ActivityPage({ name }: { name: string }): ReactNode {
  return (
    <LoadedPage live={useDeclared<ActivityDetail>(path`/v1/activities/${name}`)} title={name} within="activities">
      {(activity) => (
        <Page
          title={name}
          within="activities"
          lead={activity.description}
          badges={<Tag>{activity.revision === undefined ? 'not recorded' : `revision ${activity.revision}`}</Tag>}
        >
          <Tabs
            of={{
              Contract: <Contract {...activity} />,
              'Try it': <TryIt activity={activity} />,
              Revisions: <Revisions {...activity} />,
              Usage: <Usage name={name} />,
            }}
          />
        </Page>
      )}
    </LoadedPage>
  );
}

function Contract(activity: ActivityDetail): ReactNode {
  const { name, kind, plugin, startToClose, heartbeat, retry, raw, relay } = activity;
  return (
    <>
      <ContractView {...activity} />
      <Card title="How it runs">
        <Facts
          of={{
            Plugin: <Link to="plugins" name={plugin} />,
            'As the workflow': kind === 'workflow' && <Link to="workflows" name={name} />,
            'Time for an attempt': startToClose,
            Heartbeat: heartbeat,
            Attempts: retry.attempts,
            'Missing fields': relay ? 'Stay missing' : 'Are filled in',
            Handler: raw && 'Takes and returns JSON bytes',
          }}
        />
      </Card>
    </>
  );
}
