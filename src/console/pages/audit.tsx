import type { ReactNode } from 'react';
import { AUDIT_OUTCOMES, type AuditPage as Records, type AuditRecord } from '../../resources/audit.ts';
import { ROUTES } from '../../resources/routes.ts';
import { endpoint, useLive } from '../api.ts';
import { ChoiceFilter, SearchFilter } from '../parts/controls.tsx';
import { Page } from '../parts/layout.tsx';
import { useParameters } from '../parts/links.tsx';
import { counted, ExactTime } from '../parts/quantities.tsx';
import { Badge, Empty, Loaded, Notice } from '../parts/states.tsx';
import { type Column, Pager, Table } from '../parts/table.tsx';

const ACTION_GROUPS = ['activity', 'contract', 'flow', 'host', 'schedule', 'workflow'];

const COLUMNS: Column<AuditRecord>[] = [
  { head: 'Time', cell: ({ at }) => <ExactTime at={at} /> },
  { head: 'Action', cell: ({ action }) => <code>{action}</code> },
  { head: 'Target', kind: 'long', cell: ({ target }) => target },
  { head: 'Outcome', cell: ({ outcome }) => <Badge state={outcome} /> },
  { head: 'Note', kind: 'long', cell: ({ note, code }) => [note, code].filter(Boolean).join(' · ') },
  { head: 'Host', cell: ({ host }) => <span className="quiet">{host}</span> },
];

export function AuditPage(): ReactNode {
  const { action, target, outcome, page } = useParameters();
  const audit = useLive<Records>(endpoint(ROUTES.reports.audit, {}, { action, target, outcome, page }));
  const empty =
    action || target || outcome ? (
      <Empty title="No command matches" />
    ) : (
      <Empty title="No commands yet">Reloads, and commands on runs, schedules and flows, are written down here.</Empty>
    );
  return (
    <Page title="Audit" lead="What operators have done, newest first.">
      <div className="toolbar">
        <SearchFilter parameter="target" label="Exact target" />
        <ChoiceFilter parameter="action" label="Action" any="Any action" choices={ACTION_GROUPS} />
        <ChoiceFilter parameter="outcome" label="Outcome" any="Any outcome" choices={AUDIT_OUTCOMES} />
      </div>
      <Loaded live={audit}>
        {({ records, next, unreadableLines }) => (
          <>
            {unreadableLines > 0 && (
              <Notice tone="warn" title={`${counted(unreadableLines, 'line')} of the audit could not be read`} />
            )}
            <Table label="Audit" rows={records} keyBy="id" columns={COLUMNS} empty={empty} />
            <Pager next={next} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
