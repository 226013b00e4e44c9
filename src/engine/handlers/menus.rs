//! `menu.put` and `menu.get`.

use std::{rc::Rc, sync::Arc};

use docket_wal::Lsn;

use crate::{
    domain::{CommandError, MenuId, menu::Menu},
    engine::{
        Clock, RequestContext, Shared, record_writer::RecordWriter,
        storage_capacity::StorageCapacity,
    },
    protocol::{
        WriteResult,
        outputs::{MenuOutput, MenuPutOutput},
    },
    storage::{RecordPayload, StateMachine},
};

pub struct MenuHandler {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub writer: Rc<RecordWriter>,
    pub capacity: Rc<StorageCapacity>,
}

impl MenuHandler {
    /// Returns the record that last replaced the menu with `menu_id`, or `Lsn(0)` if there is none.
    pub fn get_last_lsn(&self, menu_id: &MenuId) -> Lsn {
        self.state.borrow().menus.get(menu_id).map(|menu| menu.last_lsn).unwrap_or_default()
    }

    pub fn get_menu(&self, menu_id: &MenuId) -> Result<MenuOutput, CommandError> {
        let menu = self.state.borrow().get_menu(menu_id)?.menu.clone();
        Ok(MenuOutput { menu_id: menu_id.clone(), menu })
    }

    /// Creates or replaces the menu with `menu_id`.
    pub fn put_menu(
        &self,
        context: RequestContext,
        menu_id: &MenuId,
        menu: Arc<Menu>,
    ) -> Result<WriteResult<MenuPutOutput>, CommandError> {
        let build_output = |item_count| MenuPutOutput { menu_id: menu_id.clone(), item_count };
        if let Some(current_menu) = self.state.borrow().menus.get(menu_id)
            && let Some(&item_count) = context.find_cached_result(&current_menu.keys)?
        {
            return Ok(WriteResult::new_replayed(build_output(item_count)));
        }
        menu.validate()?;
        self.capacity.check_capacity()?;
        let output = build_output(menu.items.len());
        let payload = RecordPayload::Menu { menu_id: menu_id.clone(), menu };
        self.writer.append_and_apply(&mut context.into_record(self.clock.now(), payload))?;
        Ok(WriteResult::new(output))
    }
}
