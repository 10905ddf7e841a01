import {
  Blocks,
  CalendarClock,
  Gauge,
  GitFork,
  ListChecks,
  type LucideIcon,
  Route,
  ScrollText,
  Zap,
} from 'lucide-react';
import type { ComponentType } from 'react';
import { ActivitiesPage } from '../pages/activities/activities-page.tsx';
import { ActivityPage } from '../pages/activities/activity-page.tsx';
import { AuditPage } from '../pages/audit-page.tsx';
import { FlowPage } from '../pages/flows/flow-page.tsx';
import { FlowsPage } from '../pages/flows/flows-page.tsx';
import { OverviewPage } from '../pages/overview-page.tsx';
import { PluginPage } from '../pages/plugins/plugin-page.tsx';
import { PluginsPage } from '../pages/plugins/plugins-page.tsx';
import { RunPage } from '../pages/runs/run-page.tsx';
import { RunsPage } from '../pages/runs/runs-page.tsx';
import { SchedulePage } from '../pages/schedules/schedule-page.tsx';
import { SchedulesPage } from '../pages/schedules/schedules-page.tsx';
import { WorkflowPage, WorkflowsPage } from '../pages/workflows-pages.tsx';

export interface SectionEntry {
  name: string;
  address: string;
  /** Opens it when pressed after `g`. */
  key: string;
  icon: LucideIcon;
  Index: ComponentType;
  /** The page at `<address>/<name>`. */
  Item?: ComponentType<{ name: string }>;
}

export const SECTIONS: readonly SectionEntry[] = [
  { name: 'Overview', address: '/', key: 'o', icon: Gauge, Index: OverviewPage },
  { name: 'Plugins', address: '/plugins', key: 'p', icon: Blocks, Index: PluginsPage, Item: PluginPage },
  { name: 'Activities', address: '/activities', key: 'a', icon: Zap, Index: ActivitiesPage, Item: ActivityPage },
  { name: 'Flows', address: '/flows', key: 'f', icon: GitFork, Index: FlowsPage, Item: FlowPage },
  { name: 'Workflows', address: '/workflows', key: 'w', icon: Route, Index: WorkflowsPage, Item: WorkflowPage },
  { name: 'Runs', address: '/runs', key: 'r', icon: ListChecks, Index: RunsPage, Item: RunPage },
  { name: 'Schedules', address: '/schedules', key: 's', icon: CalendarClock, Index: SchedulesPage, Item: SchedulePage },
  { name: 'Audit', address: '/audit', key: 'u', icon: ScrollText, Index: AuditPage },
];

export function placeOf(path: string): { section?: SectionEntry; name: string } {
  const [, first, ...rest] = path.split('/');
  return { section: SECTIONS.find(({ address }) => address === `/${first}`), name: decodeURIComponent(rest.join('/')) };
}
